"""Convolution for shapes that the other drivers suit badly. It forms only real products, with any axis in the lanes.

In every direction, for each group::

    result[first, second, position] = sum over depth, and over that position's pairs (p, q), of
        side 0[first, depth, p] * side 1[second, depth, q]

=====================  ========  ========  ==============  ==============  ==============
Direction              Side 0    Side 1    first           second          depth
=====================  ========  ========  ==============  ==============  ==============
Forward, backward data source    weights   image           result channel  source channel
Backward weights       src       diff_dst  input channel   output channel  image
=====================  ========  ========  ==============  ==============  ==============
"""
