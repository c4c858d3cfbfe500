import collect_seldom  # noqa: F401
import keras
import numpy
from pace import STEPS, after_step

BATCHES = 5


class Steps(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        after_step(self.epoch * BATCHES + batch + 1)


keras.utils.set_random_seed(1)
x = numpy.random.rand(8 * BATCHES, 4)
model = keras.Sequential([keras.layers.Dense(16, activation="relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
history = model.fit(x, x.sum(1), batch_size=8, epochs=STEPS // BATCHES, verbose=0, callbacks=[Steps()])
assert len(history.history["loss"]) == STEPS // BATCHES
assert int(model.optimizer.iterations.numpy()) == STEPS
model.save("model.keras")
