#version 330 core
#include "overview.glsl"

uniform mat3 from_plane;  // from normalized coordinates in a flat frame to a direction

void main() {
    float pan = (uv.x - 0.5) * 2.0 * PI, tilt = (0.5 - uv.y) * PI;
    vec3 on_sphere = vec3(cos(tilt) * sin(pan), sin(tilt), cos(tilt) * cos(pan));
    vec3 direction = is_flat ? from_plane * vec3(uv, 1.0) : on_sphere;
    color = vec4(textureLod(thumbnail, uv, 0.0).rgb * get_brightness(direction), 1.0);
}
