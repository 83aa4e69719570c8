"""The browser package in a real Chromium, as a user installs it."""
