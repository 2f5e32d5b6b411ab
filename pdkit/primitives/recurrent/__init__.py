"""LSTM and GRU, in one direction."""
