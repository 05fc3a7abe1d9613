"""Fits a random forest with scikit-learn. Usage: forest.py SAMPLES"""

import sys

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

features, labels = make_classification(n_samples=int(sys.argv[1]), random_state=1)
print(RandomForestClassifier(n_estimators=20, random_state=1).fit(features, labels).score(features, labels))
