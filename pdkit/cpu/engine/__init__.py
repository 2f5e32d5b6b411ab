"""What the CPU implementations share: the driver of boxes, staging, packing and the cutting of jobs."""
