"""Fits for three epochs, printing each step's batch, and dies by SIGKILL at a given step."""

import os
import signal
import sys

import keras
from keras_cases import linear, pairs

folder, fatal_step = sys.argv[1], int(sys.argv[2])


class Report(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        step = int(self.model.optimizer.iterations.numpy())
        print(step, float(logs["mark"]), flush=True)
        if step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)


data = pairs().to_keras()
linear().fit(data, epochs=3, callbacks=[data.checkpoint(folder, every=2), Report()], verbose=0)
