#version 330 core
// One triangle that covers the viewport, at the far plane.
out vec2 viewport_uv;  // 0 to 1

void main() {
    viewport_uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
    gl_Position = vec4(viewport_uv * 2.0 - 1.0, 0.999999, 1.0);
}
