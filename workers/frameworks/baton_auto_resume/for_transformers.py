"""The Hugging Face Trainer and its subclasses."""

from __future__ import annotations

import json
import os
import tempfile
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from .call import Call
from .identity import Identity, identify, parameter_shapes
from .logged_values import reports
from .patching import replaced, require
from .worker import SAVES_DIR, Unsupported, relocated, standing_aside_on_error

OUTPUT_DIR = SAVES_DIR.parent
STATE_FILE = "trainer_state.json"
SETTINGS = (
    "learning_rate weight_decay lr_scheduler_type warmup_steps optim "
    "max_steps num_train_epochs per_device_train_batch_size gradient_accumulation_steps"
).split()
# Past the last epoch of any training.
FAR_STEP = 10**15


def adapt(module: ModuleType) -> None:
    require(module.Trainer, "_maybe_log_save_evaluate", "_save_checkpoint", "_load_rng_state")
    original = module.Trainer.train

    @wraps(original)
    def train(trainer: Any, resume_from_checkpoint: Any = None, trial: Any = None, *args: Any, **kwargs: Any) -> Any:
        def run(checkpoint: Any) -> Any:
            return original(trainer, checkpoint, trial, *args, **kwargs)

        call = Call.begin(lambda: identity_of(trainer, trial))
        if not call:
            return run(resume_from_checkpoint)
        training = Training(module, trainer, call, run)
        save = checkpoint_in(call.record.save)
        if save and call.record.finished:
            return training.return_from(save)
        return training.train(resume_from_checkpoint)

    module.Trainer.train = train
    with suppress(AttributeError):
        report_logs(module.CallbackHandler)


def report_logs(handler: Any) -> None:
    """Also those of an `evaluate` after the training."""
    original = handler.on_log

    @wraps(original)
    def on_log(self: Any, args: Any, state: Any, control: Any, logs: Any, *more: Any, **kwargs: Any) -> Any:
        # Callbacks may add to the logs.
        result = original(self, args, state, control, logs, *more, **kwargs)
        with suppress(Exception):
            if state.is_local_process_zero:
                reports.add("step", state.global_step, logs)
        return result

    handler.on_log = on_log


def identity_of(trainer: Any, trial: Any) -> Identity:
    if trial is not None:
        raise Unsupported("the trials of hyperparameter_search are drawn anew on every run")
    args = trainer.args
    settings = {name: str(getattr(args, name, None)) for name in SETTINGS}
    return identify(parameter_shapes(trainer.model), settings, [args.seed, trainer.train_dataset], [args.output_dir])


def checkpoint_in(save: Path | None) -> Path | None:
    return next(save.glob("checkpoint-*"), None) if save else None


def state_in(checkpoint: Any) -> dict[str, Any]:
    """Empty unless the save is whole: the Trainer writes this file last."""
    try:
        return dict(json.loads(Path(checkpoint, STATE_FILE).read_text()))
    except (OSError, ValueError):
        return {}


def step_of(checkpoint: Any) -> int:
    return int(state_in(checkpoint).get("global_step", -1))


def stamp_of(checkpoint: Path) -> int | None:
    """Tells a save from a later one of the same name. A restore keeps times to the microsecond."""
    state = checkpoint / STATE_FILE
    return state.stat().st_mtime_ns // 1000 if state.exists() else None


class Training:
    def __init__(self, module: ModuleType, trainer: Any, call: Call, run: Callable[[Any], Any]) -> None:
        self.module, self.trainer, self.call, self.run = module, trainer, call, run
        self.save_checkpoint = trainer._save_checkpoint
        self.log_save_evaluate = trainer._maybe_log_save_evaluate
        self.last_step = -1
        self.script_saved = False

    def train(self, passed: Any) -> Any:
        trainer, call = self.trainer, self.call
        if passed is True:
            # The Trainer would fail where there is none, as on a first attempt.
            folder = trainer.args.output_dir
            passed = self.module.get_last_checkpoint(folder) if os.path.isdir(folder) else None
        known = self.rank_zeros(lambda: self.known_save_unless_older_than(passed))
        checkpoint = str(OUTPUT_DIR / known) if known else passed or None
        if checkpoint:
            with standing_aside_on_error("restore the callbacks' state"):
                self.restore_callbacks(checkpoint)
        source = checkpoint and ("script" if checkpoint is passed else "baton")
        begin = trainer.callback_handler.on_train_begin

        def on_train_begin(*args: Any, **kwargs: Any) -> Any:
            trainer.state.best_model_checkpoint = relocated(trainer.state.best_model_checkpoint)
            call.note_start(source, f"step {trainer.state.global_step}")
            return begin(*args, **kwargs)

        hooks = replaced(trainer, _maybe_log_save_evaluate=self.after_step, _save_checkpoint=self.save_for_script)
        with call.training(), hooks, replaced(trainer.callback_handler, on_train_begin=on_train_begin):
            output = self.run(checkpoint)

            def write_final(folder: Path) -> None:
                call.record.notes["output"] = json.loads(json.dumps(output, default=float))
                self.write(folder)

            call.finish(trainer.state.global_step, write_final)
        return output

    def return_from(self, save: Path) -> Any:
        """Has `train` load the save, in whatever way this set-up needs, and find no epoch left."""
        trainer = self.trainer
        with tempfile.TemporaryDirectory() as folder, replaced(trainer, log=lambda *_, **__: None):
            for path in set(save.iterdir()) - {save / STATE_FILE}:
                Path(folder, path.name).symlink_to(path)
            Path(folder, STATE_FILE).write_text(json.dumps({**relocated(state_in(save)), "global_step": FAR_STEP}))
            self.run(folder)
        trainer.state = self.module.TrainerState.load_from_json(str(save / STATE_FILE))
        trainer.state.best_model_checkpoint = relocated(trainer.state.best_model_checkpoint)
        trainer._load_rng_state(str(save))
        self.call.note_start("baton", f"step {trainer.state.global_step}")
        return self.module.TrainOutput(*self.call.record.notes["output"])

    def rank_zeros(self, find: Callable[[], Any]) -> Any:
        """Only rank 0's node is sure to have the state file of a save. None if `find` fails."""
        found = None
        with standing_aside_on_error("look at a save"):
            found = find() if self.call.ranks.rank == 0 else None
        return self.call.ranks.gather(found)[0]

    def known_save_unless_older_than(self, passed: Any) -> str | None:
        """Relative to the output folder."""
        record = self.call.record
        adopted = self.call.adopted_save
        saves = [checkpoint_in(record.save), Path(adopted) if adopted and state_in(adopted) else None]
        path, stamp = record.notes.get("own_save", ("", 0))
        if stamp_of(OUTPUT_DIR / path) == stamp:
            saves.append(OUTPUT_DIR / path)
        newest = max(filter(None, saves), key=step_of, default=None)
        if not newest or (passed and step_of(passed) > step_of(newest)):
            return None
        return os.path.relpath(newest, OUTPUT_DIR)

    def restore_callbacks(self, checkpoint: Any) -> None:
        """Such as the patience of early stopping, which the Trainer by default forgets."""
        states = state_in(checkpoint).get("stateful_callbacks") or {}
        for callback in self.trainer.callback_handler.callbacks:
            state = states.get(type(callback).__name__)
            if isinstance(state, dict):
                vars(callback).update(state.get("attributes", {}))

    def save_for_script(self, *args: Any, **kwargs: Any) -> Any:
        self.script_saved = True
        return self.save_checkpoint(*args, **kwargs)

    def after_step(self, *args: Any, **kwargs: Any) -> Any:
        """The Trainer calls this after each step, and once more at the end of each epoch."""
        self.script_saved = False
        result = self.log_save_evaluate(*args, **kwargs)
        state, control = self.trainer.state, self.trainer.control
        at_epoch_end, self.last_step = state.global_step == self.last_step, state.global_step
        # A resume from just before an epoch's end would skip its evaluation, and one from the last step add a step.
        before_epoch_end = not at_epoch_end and (float(state.epoch).is_integer() or control.should_epoch_stop)
        if before_epoch_end or control.should_training_stop:
            return result
        if self.script_saved and self.call.is_saving:
            self.note_own_save()
        self.call.save_if_asked(state.global_step, self.write)
        return result

    def note_own_save(self) -> None:
        """The script's own saves are as good as ours, and often newer."""
        # This also waits for every rank to have written its part.
        own_save = self.rank_zeros(self.find_own_save)
        if own_save:
            reports.flush()
            self.call.record.notes["own_save"] = own_save
            self.call.together(self.call.write_record)

    def find_own_save(self) -> list[object] | None:
        args = self.trainer.args
        save = Path(args.output_dir, f"checkpoint-{self.trainer.state.global_step}").resolve()
        output = OUTPUT_DIR.resolve()
        if output in save.parents and stamp_of(save) and not getattr(args, "save_only_model", False):
            return [str(save.relative_to(output)), stamp_of(save)]
        return None

    def write(self, folder: Path) -> None:
        trainer = self.trainer
        # Whole, and with no rotation, no push, and no claim to be the best.
        as_ours = {"save_only_model": False, "save_total_limit": None, "push_to_hub": False, "save_strategy": "no"}
        # One copy of the weights will do, since a restore gives it to every node.
        with replaced(trainer.args, output_dir=str(folder), save_on_each_node=False, **as_ours):
            self.save_checkpoint(trainer.model_wrapped, None)
