"""Cases for each second of processor time, beside a hand-written test and the bare call."""
