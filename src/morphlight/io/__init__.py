"""Pictures, video, point files and meshes: files to arrays and back."""
