"""One resident program for each peer. worker.py describes what they are asked."""
