#version 330 core
// A picture of text, pixel for pixel.

layout(origin_upper_left, pixel_center_integer) in vec4 gl_FragCoord;
uniform sampler2D pixels;
uniform vec2 corner;
out vec4 colour;

void main() {
  colour = texelFetch(pixels, ivec2(gl_FragCoord.xy - corner), 0);
}
