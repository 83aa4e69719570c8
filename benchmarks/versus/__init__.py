"""handkb and MediaPipe Hands side by side: the same photos, the same cores, in turns."""
