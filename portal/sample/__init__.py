"""This package makes up the traffic that `up --sample` shows, which the tests and the benchmarks use too."""
