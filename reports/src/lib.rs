//! Plots and the HTML report of the colltune autotuner.
