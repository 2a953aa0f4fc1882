"""The checks of the approximate likelihood by Speed et al. 2020, as grids of a study."""
