"""Result files, pictures and meshes."""
