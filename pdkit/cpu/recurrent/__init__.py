"""LSTM and GRU on the CPU: two tile products for each step, and the gates between them."""
