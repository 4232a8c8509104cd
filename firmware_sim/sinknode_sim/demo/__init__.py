"""Components of `sinknode demo`."""
