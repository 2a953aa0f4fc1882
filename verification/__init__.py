"""Statistical checks over many replicates. Run them by `python -m verification [CHECK...]`."""
