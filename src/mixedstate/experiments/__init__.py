"""Settings, run folders, the pipeline, sweeps and pages."""
