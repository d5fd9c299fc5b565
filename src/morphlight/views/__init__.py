"""New pictures of a fitted head: its skin from the photo, in any pose, expression and light."""
