"""What surrounds the arm: obstacles, regions, frames and pose uncertainty, and their formats."""
