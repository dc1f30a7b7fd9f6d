#version 330 core

uniform mat4 view_projection;
in vec3 position;
out vec3 direction;

void main() {
    direction = position;
    gl_Position = view_projection * vec4(position, 1.0);
}
