#version 330 core
// Depth-only pass, for the shadow map.
void main() {}
