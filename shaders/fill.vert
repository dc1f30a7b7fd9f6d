#version 330 core
// One triangle that covers the target. uv runs from 0 to 1, with the top row first.

in vec2 corner;
out vec2 uv;

void main() {
    uv = corner * 0.5 + 0.5;
    gl_Position = vec4(corner, 0.0, 1.0);
}
