"""Keras 3, with any backend. It cannot begin in mid-epoch, so a save from there repeats its epoch."""

from __future__ import annotations

import inspect
import pickle
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from .call import Call
from .identity import Identity, identify
from .logged_values import reports
from .worker import Unsupported

WEIGHTS, PROGRESS = "model.weights.h5", "progress.state"
# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint learn on the way.
CALLBACK_STATE = ("best", "best_epoch", "best_weights", "wait", "cooldown_counter", "stopped_epoch")
ONE_SILENT_BATCH = {"epochs": 1, "initial_epoch": 0, "steps_per_epoch": 1, "verbose": 0, "callbacks": None}
NO_VALIDATION = {"validation_data": None, "validation_split": 0.0}


def adapt(keras: ModuleType) -> None:
    original = keras.Model.fit
    signature = inspect.signature(original)

    @wraps(original)
    def fit(model: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            given = dict(list(signature.bind(model, *args, **kwargs).arguments.items())[1:])
        except TypeError:
            return original(model, *args, **kwargs)
        call = Call.begin(lambda: identity_of(keras, model, given))
        if not call:
            return original(model, *args, **kwargs)
        return Fitting(keras, model, call, given).run(lambda **changes: original(model, **{**given, **changes}))

    keras.Model.fit = fit


def callbacks_in(keras: ModuleType, given: dict[str, Any]) -> list[Any]:
    return list(keras.tree.flatten(given.get("callbacks") or []))


def identity_of(keras: ModuleType, model: Any, given: dict[str, Any]) -> Identity:
    if int(keras.__version__.partition(".")[0]) < 3:
        raise Unsupported(f"it needs Keras 3, and this is {keras.__version__}")
    if isinstance(given.get("callbacks"), keras.callbacks.CallbackList):
        raise Unsupported("fit was given a CallbackList instead of a list")
    optimizer = getattr(model, "optimizer", None)
    settings = {
        "optimizer": (type(optimizer).__name__, optimizer and str(optimizer.get_config().get("learning_rate"))),
        **{name: given.get(name) for name in ("epochs", "batch_size", "steps_per_epoch")},
    }
    shapes = [[type(layer).__name__ for layer in model.layers], [tuple(weight.shape) for weight in model.weights]]
    names = ("filepath", "filename", "log_dir")
    folders = [getattr(each, name) for each in callbacks_in(keras, given) for name in names if hasattr(each, name)]
    return identify(shapes, settings, [given.get("x"), given.get("y")], folders)


class Fitting:
    def __init__(self, keras: ModuleType, model: Any, call: Call, given: dict[str, Any]) -> None:
        self.keras, self.model, self.call = keras, model, call
        self.callbacks = callbacks_in(keras, given)
        # The epoch that a save made now would go on with.
        self.epoch: int = given.get("initial_epoch", 0)
        self.logs_by_epoch: dict[int, dict[str, Any]] = {}
        self.callback_states: list[dict[str, Any]] = []
        self.schedule_at_epoch_start: list[Any] = []

    def run(self, fit: Callable[..., Any]) -> Any:
        call, save = self.call, self.call.record.save
        progress = pickle.loads((save / PROGRESS).read_bytes()) if save else {}
        if save and (call.record.finished or progress["epoch"] >= self.epoch):
            # Only a training step builds every model and optimiser. The save then overwrites what it learnt.
            fit(**ONE_SILENT_BATCH, **NO_VALIDATION)
            self.load(save, progress)
            call.note_start("baton", f"epoch {self.epoch + (not call.record.finished)}")
            if call.record.finished:
                self.restore_callbacks()
                return self.with_all_epochs(self.model.history)
        else:
            call.note_start("script" if save else None, f"epoch {self.epoch + 1}")
        with call.training():
            history = fit(callbacks=[*self.callbacks, self.callback()], initial_epoch=self.epoch)
            self.note_schedule()
            call.finish(self.epoch, self.write)
        return self.with_all_epochs(history) if save else history

    def callback(self) -> Any:
        callback = self.keras.callbacks.Callback()

        def on_train_begin(logs: Any = None) -> None:
            self.restore_callbacks()
            self.note_schedule()

        def save_if_asked() -> None:
            def write(folder: Path) -> None:
                # With JAX, this brings the variables back from the compiled step.
                _ = callback.model
                self.write(folder)

            self.call.save_if_asked(self.epoch, write)

        # A callback for the end of a batch would make Keras wait for each batch's result.
        def on_train_batch_begin(batch: int, logs: Any = None) -> None:
            if batch > 0:
                save_if_asked()

        def on_epoch_end(epoch: int, logs: Any = None) -> None:
            self.epoch, self.logs_by_epoch[epoch] = epoch + 1, dict(logs or {})
            with suppress(Exception):
                if self.call.ranks.is_leader:
                    reports.add("epoch", self.epoch, logs)
            self.note_schedule()
            if not self.model.stop_training and self.epoch < callback.params["epochs"]:
                save_if_asked()

        vars(callback).update({hook.__name__: hook for hook in (on_train_begin, on_train_batch_begin, on_epoch_end)})
        return callback

    @property
    def schedule(self) -> list[Any]:
        """The variables that decide the learning rate. A repeated epoch must not move them on twice."""
        optimizer = self.model.optimizer
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        variables = [getattr(optimizer, name, None) for name in ("_iterations", "_learning_rate")]
        return [each for each in variables if isinstance(each, self.keras.Variable)]

    def note_schedule(self) -> None:
        self.schedule_at_epoch_start = [variable.numpy().copy() for variable in self.schedule]

    def restore_callbacks(self) -> None:
        for callback, state in zip(self.callbacks, self.callback_states):
            vars(callback).update({name: value for name, value in state.items() if hasattr(callback, name)})

    def with_all_epochs(self, history: Any) -> Any:
        history.epoch, history.history = sorted(self.logs_by_epoch), {}
        for epoch in history.epoch:
            for name, value in self.logs_by_epoch[epoch].items():
                history.history.setdefault(name, []).append(value)
        return history

    def load(self, save: Path, progress: dict[str, Any]) -> None:
        self.model.load_weights(save / WEIGHTS)
        for variable, value in zip(self.schedule, progress["schedule"]):
            variable.assign(value)
        self.epoch, self.logs_by_epoch = progress["epoch"], progress["logs"]
        self.callback_states = progress["callbacks"]
        for callback in self.callbacks:
            if isinstance(callback, self.keras.callbacks.CSVLogger):
                callback.append = True

    def write(self, folder: Path) -> None:
        if not self.call.ranks.is_leader:
            return
        self.model.save_weights(str(folder / WEIGHTS))
        states = [{name: vars(each)[name] for name in CALLBACK_STATE if name in vars(each)} for each in self.callbacks]
        progress = {
            "epoch": self.epoch,
            "logs": self.logs_by_epoch,
            "schedule": self.schedule_at_epoch_start,
            "callbacks": states,
        }
        (folder / PROGRESS).write_bytes(pickle.dumps(progress))
