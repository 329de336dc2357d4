"""scikit-learn's bundled 8×8 digits, as every example uses them."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

Split = tuple[np.ndarray, np.ndarray]


def load() -> tuple[Split, Split]:
    """Return ``(x_train, y_train), (x_test, y_test)``: 1,347 and 450 images.

    The 64 pixels are float32 and the labels int32. The split is fixed and
    stratified. Each pixel is centered, and all share one scale that brings the
    variance to 1: scaling each alone would blow up the nearly blank corners.
    """
    x, y = load_digits(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(
        x.astype(np.float32), y.astype(np.int32), stratify=y, random_state=0
    )
    center = x_train.mean(axis=0)
    scale = (x_train - center).std()
    return ((x_train - center) / scale, y_train), ((x_test - center) / scale, y_test)
