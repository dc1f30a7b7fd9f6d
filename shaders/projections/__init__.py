"""One file per projection. Each defines `vec3 sample_direction(vec3 direction)`."""
