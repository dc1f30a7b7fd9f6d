#version 330 core
// Transforms a unit primitive; one instance per solid.
uniform mat4 view_projection;
in vec3 position, normal, u_weights, v_weights;
in vec2 uv;
in vec3 base, size, colour;
in vec2 angles;  // yaw, pitch
in vec4 material;  // texture layer, tile size in metres, gloss, emission
out vec3 point, surface_normal;
out vec2 material_uv;
flat out vec3 tint, surface;  // surface: texture layer, gloss, emission

void main() {
    vec2 c = cos(angles), s = sin(angles);
    mat3 rotation = mat3(c.x, 0, -s.x, 0, 1, 0, s.x, 0, c.x) * mat3(1, 0, 0, 0, c.y, s.y, 0, -s.y, c.y);
    point = base + rotation * (position * size);
    surface_normal = normalize(rotation * normal);
    material_uv = material.y > 0.0 ? uv * vec2(dot(size, u_weights), dot(size, v_weights)) / material.y : uv;
    tint = colour;
    surface = material.xzw;
    gl_Position = view_projection * vec4(point, 1.0);
}
