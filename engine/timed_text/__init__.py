"""What is said in a video and written on its screen, with the times."""
