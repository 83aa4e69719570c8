"""What a checkpoint needs beside its pose weights: the detector, the error head and the calibration."""
