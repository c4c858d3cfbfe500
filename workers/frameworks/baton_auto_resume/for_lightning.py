"""Lightning, as `lightning.pytorch` or `pytorch_lightning`.

Lightning's own resume goes on at the right step, but with other batches. So here it loads the save, and is then
told that it is not restarting. It begins the epoch as usual, and the batches that were done are drawn and dropped.
"""

from __future__ import annotations

import inspect
import os
import pickle
import sys
from contextlib import AbstractContextManager, suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from . import random_state
from .call import Call
from .identity import Identity, identify, parameter_shapes
from .logged_values import reports
from .patching import replaced, require
from .worker import Unsupported, relocated, standing_aside_on_error

CHECKPOINT = "model.ckpt"
RESTART_FLAGS = ("_restarting", "_loaded_from_state_dict", "_resuming_from_checkpoint")


def adapt(module: ModuleType) -> None:
    """The hooks lie within `fit`, because with several devices that starts the processes which train."""
    package = module.__name__[: -len(".trainer.trainer")]
    connector = module._CheckpointConnector
    fetcher = sys.modules[f"{package}.loops.fetchers"]._DataFetcher
    require(connector, "_restore_modules_and_callbacks", "restore_callbacks", "dump_checkpoint")
    require(module._FitLoop, "on_advance_start", "on_advance_end", "setup_data")
    restore, run_stage, iterate = connector._restore_modules_and_callbacks, module.Trainer._run_stage, fetcher.__iter__
    fittings: dict[int, Fitting] = {}

    @wraps(restore)
    def restore_newest(self: Any, checkpoint_path: Any = None, *args: Any, **kwargs: Any) -> None:
        trainer = self.trainer
        fittings.pop(id(trainer), None)
        # The Tuner calls `fit` only to try a few batches.
        is_tuning = any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks)
        call = Call.begin(lambda: identity_of(trainer)) if trainer.state.fn == "fit" and not is_tuning else None
        save = call and call.record.save
        if call and save and (call.record.finished or call.ranks.highest(step_of(checkpoint_path)) <= call.record.step):
            fitting = fittings[id(trainer)] = Fitting(trainer, call, "baton")
            fitting.load(save, restore)
            return
        if call and not checkpoint_path and call.adopted_save.endswith(".ckpt"):
            restore(self, call.adopted_save, **trusting(restore))
            fittings[id(trainer)] = Fitting(trainer, call, "baton")
            return
        restore(self, checkpoint_path, *args, **kwargs)
        if call:
            fittings[id(trainer)] = Fitting(trainer, call, "script" if checkpoint_path else None)

    @wraps(run_stage)
    def run_with_saves(trainer: Any) -> Any:
        fitting = fittings.pop(id(trainer), None)
        return fitting.run(lambda: run_stage(trainer)) if fitting else run_stage(trainer)

    @wraps(iterate)
    def iterate_repeatably(self: Any) -> Any:
        with standing_aside_on_error("note the order of batches"):
            self.baton_random_state = random_state.capture(generators_of(self.combined_loader))
        return iterate(self)

    connector._restore_modules_and_callbacks = restore_newest
    module.Trainer._run_stage = run_with_saves
    fetcher.__iter__ = iterate_repeatably
    with suppress(AttributeError):
        report_logs(module._LoggerConnector)


def report_logs(connector: Any) -> None:
    """Reports what a logger gets, at the step that it gets, also where there is no logger."""
    original = connector.log_metrics

    @wraps(original)
    def log_metrics(self: Any, metrics: Any, step: Any = None, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            trainer = self.trainer
            # The Tuner puts this logger in place of the script's. A step that is given counts an evaluation's batches.
            if trainer.local_rank == 0 and step is None and type(trainer.logger).__name__ != "DummyLogger":
                reports.add("step", metrics.get("step", trainer.fit_loop.epoch_loop._batches_that_stepped), metrics)
        return original(self, metrics, step, *args, **kwargs)

    connector.log_metrics = log_metrics


def identity_of(trainer: Any) -> Identity:
    loop, model = trainer.fit_loop, trainer.lightning_module
    require(loop, "_data_source", "_data_fetcher", "_combined_loader", "_can_stop_early", "epoch_progress")
    require(loop.epoch_loop, "on_run_start", "on_advance_end", "batch_progress", "val_loop")
    if "dataloader_iter" in inspect.signature(model.training_step).parameters:
        raise Unsupported("a training_step that takes dataloader_iter draws its own batches")
    # A seed or a time stamp may well be new on every run.
    settings: dict[str, object] = {
        str(name): value
        for name, value in dict(model.hparams).items()
        if isinstance(value, (int, float)) and not any(word in str(name) for word in ("seed", "time", "resum"))
    }
    settings["limits"] = (trainer.max_epochs, trainer.max_steps, trainer.accumulate_grad_batches)
    data = loop._data_source.instance
    if data is model:
        data = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    folders = [trainer.default_root_dir, *(getattr(each, "dirpath", "") for each in trainer.checkpoint_callbacks)]
    return identify(parameter_shapes(model), settings, [os.environ.get("PL_GLOBAL_SEED"), data], folders)


def trusting(restore: Callable[..., None]) -> dict[str, bool]:
    """The user's own job wrote the file, and it may hold any object that the script keeps among its hyperparameters."""
    return {"weights_only": False} if "weights_only" in inspect.signature(restore).parameters else {}


def step_of(checkpoint_path: Any) -> int:
    """Of the checkpoint that the script passed, if that can be read."""
    try:
        return int(sys.modules["torch"].load(checkpoint_path, map_location="meta", weights_only=False)["global_step"])
    except Exception:
        return -1


def keeping_own_path(strategy: Any, path: str) -> AbstractContextManager[None]:
    """A strategy that shards its saves would use rank 0's path, which without a sandbox no other node has."""
    broadcast = strategy.broadcast

    def broadcast_all_else(obj: Any, src: int = 0) -> Any:
        return obj if isinstance(obj, (str, Path)) and str(obj) == path else broadcast(obj, src)

    return replaced(strategy, broadcast=broadcast_all_else)


def generators_of(combined_loader: Any) -> list[Any]:
    """A loader that was given a generator shuffles with that."""
    loaders = combined_loader.flattened if combined_loader is not None else []
    owners = [owner for loader in loaders for owner in (loader, getattr(loader, "sampler", None))]
    generators = [getattr(owner, "generator", None) for owner in owners]
    return [each for each in generators if isinstance(each, sys.modules["torch"].Generator)]


class Fitting:
    def __init__(self, trainer: Any, call: Call, loaded_from: str | None) -> None:
        self.trainer, self.call, self.loaded_from = trainer, call, loaded_from
        self.loop, self.epoch_loop = trainer.fit_loop, trainer.fit_loop.epoch_loop
        self.begin_epoch, self.end_epoch = self.loop.on_advance_start, self.loop.on_advance_end
        self.begin_batches, self.end_batch = self.epoch_loop.on_run_start, self.epoch_loop.on_advance_end
        # What this rank saved beside Lightning's checkpoint, until it has all been put back.
        self.saved: dict[str, Any] | None = None
        self.saved_progress: Any = None
        self.random_before_batches: dict[str, Any] | None = None

    def load(self, save: Path, restore: Callable[..., None]) -> None:
        connector = self.trainer._checkpoint_connector
        restore_callbacks = connector.restore_callbacks

        def restore_best_scores_too() -> None:
            # ModelCheckpoint forgets them if its folder has a new name, and then takes a worse model for the best.
            for callback in self.trainer.checkpoint_callbacks:
                state = connector._loaded_checkpoint["callbacks"].get(callback.state_key, {})
                # Every rank has rank 0's `dirpath`, and must compare paths with the same result.
                state.update(relocated(state, beside=callback.dirpath))
                if os.path.exists(relocated(state.get("best_model_path") or "")):
                    state["dirpath"] = callback.dirpath
            restore_callbacks()

        path, strategy = str(save / CHECKPOINT), self.trainer.strategy
        with replaced(connector, restore_callbacks=restore_best_scores_too), keeping_own_path(strategy, path):
            restore(connector, path, **trusting(restore))
        own = save / f"rank-{self.call.ranks.rank}.state"
        self.saved = pickle.loads((own if own.exists() else save / "rank-0.state").read_bytes())

    def run(self, run_stage: Callable[[], None]) -> None:
        trainer, call = self.trainer, self.call
        call.note_start(self.loaded_from, f"step {trainer.global_step}")
        if self.saved:
            self.leave_restart(self.saved)
            if call.record.finished:
                random_state.restore(self.saved["random"], [])
                return
        epoch_hooks = replaced(self.loop, on_advance_start=self.before_epoch, on_advance_end=self.after_epoch)
        batch_hooks = replaced(self.epoch_loop, on_run_start=self.before_batches, on_advance_end=self.after_batch)
        with call.training(), epoch_hooks, batch_hooks:
            run_stage()
            call.finish(trainer.global_step, lambda folder: self.write(folder, in_epoch=False))

    def leave_restart(self, saved: dict[str, Any]) -> None:
        for loop in (self.loop, self.epoch_loop, self.epoch_loop.val_loop):
            vars(loop).update({flag: False for flag in RESTART_FLAGS if hasattr(loop, flag)})
        if saved["in_epoch"]:
            self.saved_progress = self.epoch_loop.batch_progress.state_dict()
            for count in (self.loop.epoch_progress.total, self.loop.epoch_progress.current):
                count.ready, count.started = count.ready - 1, count.started - 1
        self.trainer.callback_metrics.update(saved["metrics"])
        self.trainer.should_stop = saved["should_stop"] and not self.call.record.finished

    @property
    def generators(self) -> list[Any]:
        return generators_of(self.loop._combined_loader)

    def before_epoch(self) -> None:
        if self.saved and not self.saved["in_epoch"]:
            self.loop._last_train_dl_reload_epoch = self.saved["loader_epoch"]
            random_state.restore(self.saved["random"], self.generators)
            self.saved = None
        self.begin_epoch()

    def before_batches(self, fetcher: Any) -> None:
        self.begin_batches(fetcher)
        saved, self.saved = self.saved, None
        if not saved:
            self.random_before_batches = random_state.capture(self.generators)
            return
        progress, loader = self.epoch_loop.batch_progress, self.loop._combined_loader
        progress.load_state_dict(self.saved_progress)
        # A loader's state is a place in one rank's share of the data.
        keeps_its_place = len(saved["loader_states"]) == len(loader.flattened) and not self.call.is_resized
        if keeps_its_place:
            loader._load_state_dicts(saved["loader_states"])
        random_state.restore(saved["random_before_iter"], self.generators)
        iter(fetcher)
        self.random_before_batches = saved["random_before_batches"]
        random_state.restore(saved["random_before_batches"], self.generators)
        if keeps_its_place:
            fetcher.fetched += progress.current.completed
        else:
            for _ in range(progress.current.completed):
                next(fetcher, None)
        random_state.restore(saved["random"], self.generators)

    def after_batch(self, *args: Any) -> None:
        self.end_batch(*args)
        progress = self.epoch_loop.batch_progress
        ends_epoch = progress.is_last_batch or progress.current.completed >= self.trainer.num_training_batches
        # No save holds gradients.
        accumulating = progress.current.completed % self.trainer.accumulate_grad_batches
        if not (ends_epoch or accumulating):
            self.save_if_asked(in_epoch=True)

    def after_epoch(self) -> None:
        self.end_epoch()
        if self.trainer.current_epoch != self.trainer.max_epochs:
            self.save_if_asked(in_epoch=False)

    def save_if_asked(self, in_epoch: bool) -> None:
        trainer = self.trainer
        is_over = 0 <= trainer.max_steps <= trainer.global_step or (trainer.should_stop and self.loop._can_stop_early)
        if not is_over:
            self.call.save_if_asked(trainer.global_step, lambda folder: self.write(folder, in_epoch))

    def write(self, folder: Path, in_epoch: bool) -> None:
        trainer, strategy, loader = self.trainer, self.trainer.strategy, self.loop._combined_loader
        saved = {
            "in_epoch": in_epoch,
            "random": random_state.capture(self.generators),
            "random_before_iter": in_epoch and self.loop._data_fetcher.baton_random_state,
            "random_before_batches": self.random_before_batches,
            "loader_states": loader._state_dicts() if in_epoch and hasattr(loader, "_state_dicts") else [],
            "loader_epoch": self.loop._last_train_dl_reload_epoch,
            "metrics": {name: value.detach().cpu() for name, value in trainer.callback_metrics.items()},
            "should_stop": trainer.should_stop,
        }
        # Not `trainer.save_checkpoint`: at its barrier, the others would wait for ever for a rank whose disk is full.
        checkpoint = trainer._checkpoint_connector.dump_checkpoint(False)
        plugin = strategy.checkpoint_io
        blocking = plugin.checkpoint_io if type(plugin).__name__ == "AsyncCheckpointIO" else plugin
        path = str(folder / CHECKPOINT)
        with replaced(strategy, _checkpoint_io=blocking), keeping_own_path(strategy, path):
            strategy.save_checkpoint(checkpoint, path)
        (folder / f"rank-{self.call.ranks.rank}.state").write_bytes(pickle.dumps(saved))
