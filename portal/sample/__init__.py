"""The made-up traffic that `up --sample` shows, which the tests and the benchmarks use too."""
