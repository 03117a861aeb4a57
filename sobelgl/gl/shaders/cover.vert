#version 330 core
// One triangle that covers the viewport. The scissor rectangle decides what is drawn.

void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
}
