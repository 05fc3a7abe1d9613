# Leaks references as a faulty extension does, so that nothing points to 20 MB. What only a view keeps is not lost.
# status: 0
# needs: numpy
# first: --by=lost => lost_bytes 19800000..20100000 make_payload
# rows: --by=lost => lost_bytes 0 make_matrix
# rows: --by=end --group-by=holder => live_bytes 32000000..32100000 corner
import ctypes

import numpy


def make_payload():
    return bytes(100_000)


def make_matrix():
    return numpy.ones((2000, 2000))


corner = make_matrix()[:2, :2]
for _ in range(200):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(make_payload()))
