from __future__ import annotations

import os
from dataclasses import dataclass

from .git_answer import GitAnswer, ask_git
from .ignore_rules import Rule, may_include_within, rule_for, rules_in


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _folders_above(folder: str) -> list[str]:
    """The folders above this one in its repository, outermost first. Empty if it is in none."""
    found: list[str] = []
    while not _is_repository(folder):
        if folder == os.path.dirname(folder):
            return []
        folder = os.path.dirname(folder)
        found.insert(0, folder)
    return found


@dataclass(frozen=True)
class IgnoreScope:
    """Decides about the entries of one folder: by git's own answer, and then by .batonignore."""

    git: GitAnswer | None
    # These stand in for git where it has no answer.
    git_rules: list[Rule]
    baton_rules: list[Rule]
    # The folder is entered only for what an include names by its path.
    is_ignored: bool = False

    @staticmethod
    def of(root: str) -> IgnoreScope:
        above = _folders_above(root)

        def rules_above(name: str) -> list[Rule]:
            # The user named this folder, so rules that ignore it do not count.
            return [rule for folder in above for rule in rules_in(folder, name) if not rule.matches(root, True)]

        git = ask_git(root) if above else None
        return IgnoreScope(git, rules_above(".gitignore"), rules_above(".batonignore"))._entering(root, git, False)

    def leaves_out(self, path: str, is_folder: bool) -> bool:
        return self._ignores(path, is_folder) and not (is_folder and may_include_within(self.baton_rules, path))

    def within(self, folder: str) -> IgnoreScope:
        # Git has said nothing of what is in a folder that only .batonignore brings back.
        git = None if self.git and self.git(folder, True) else self.git
        return self._entering(folder, git, self._ignores(folder, True))

    def _entering(self, folder: str, git: GitAnswer | None, is_ignored: bool) -> IgnoreScope:
        is_repository = _is_repository(folder)
        return IgnoreScope(
            ask_git(folder) if is_repository else git,
            ([] if is_repository else self.git_rules) + rules_in(folder, ".gitignore"),
            self.baton_rules + rules_in(folder, ".batonignore"),
            is_ignored,
        )

    def _ignores(self, path: str, is_folder: bool) -> bool:
        rule = rule_for(self.baton_rules, path, is_folder)
        if self.is_ignored:
            return not (rule and rule.leads_to)
        if rule is None and self.git:
            return self.git(path, is_folder)
        rule = rule or rule_for(self.git_rules, path, is_folder)
        return rule is not None and not rule.includes
