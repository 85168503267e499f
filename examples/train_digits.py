"""Trains a small convnet on handwritten digits. Its only change for Tegula is one import.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository. scikit-learn ships 1,797 of its 8x8 images.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
from keras import layers
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tegula.tensorflow

EPOCHS = 10


def convnet() -> keras.Model:
    model = keras.Sequential([keras.Input((8, 8, 1)), layers.Rescaling(1 / 16)])
    for width in (32, 64):
        model.add(layers.Conv2D(width, 3, padding="same", use_bias=False))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.ReLU())
        model.add(layers.MaxPooling2D())
    model.add(layers.Flatten())
    model.add(layers.Dense(10, activation="softmax"))
    return model


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images, test_images, labels, test_labels = train_test_split(
        digits.images[..., None], digits.target, test_size=0.2, random_state=0
    )

    model = convnet()
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, batch_size=64, epochs=EPOCHS, verbose=2)
    print(f"Tegula launched {tegula.stats()['launches']} kernels in training.")

    guesses = model.predict_on_batch(test_images).argmax(axis=1)
    print(f"Accuracy on {len(guesses)} unseen digits: {(guesses == test_labels).mean():.1%}")


if __name__ == "__main__":
    main()
