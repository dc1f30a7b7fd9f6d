// Shared by the map and the globe: a thumbnail of the frame, dimmed outside the camera's view.

const float PI = 3.141592653589793;

uniform sampler2D thumbnail;
uniform bool is_flat;  // otherwise the frame is an equirectangular panorama
uniform mat3 camera;  // from a direction to normalized view coordinates

in vec2 uv;
out vec4 color;

bool is_inside(vec3 projected) {
    return projected.z > 0.0 && projected.xy == clamp(projected.xy, 0.0, projected.z);
}

float get_brightness(vec3 direction) {
    return is_inside(camera * direction) ? 1.0 : 0.62;
}
