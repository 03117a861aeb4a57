#version 330 core
// The rendered region, placed and coloured. In a view with both, the image lies below the edges
// in the texture. The program defines VIEW, COLOURS, SHRUNK and MARK after the first line.

#define EDGES 0
#define IMAGE 1
#define OVERLAY 2
#define SPLIT 3

#define GREY 0
#define INVERTED 1
#define EMBER 2

layout(origin_upper_left) in vec4 gl_FragCoord;
uniform sampler2D pixels;
uniform vec2 origin;    // of the whole image, on a whole screen pixel so that panning cannot shimmer
uniform vec2 density;   // texels per screen pixel; negative where rows run upward
uniform vec2 first;     // the region's first texel, counted in the whole image
uniform vec2 size;      // of the region, in texels
uniform float divider;  // of the split view
uniform float negative; // 1 if the file says that its lowest values are white
out vec4 colour;

// The texels under this screen pixel: top left, top right, bottom left, bottom right.
vec4 texels(int layer) {
  vec2 centre = (gl_FragCoord.xy - origin) * density;
  ivec2 last = ivec2(size) - 1, shift = ivec2(0, layer * int(size.y));
#if SHRUNK
  // One or two texel centres each way fall in a screen pixel, and none between two pixels.
  vec2 edge = gl_FragCoord.xy - origin, a = (edge - 0.5) * density, b = (edge + 0.5) * density;
  ivec2 low = clamp(ivec2(ceil(min(a, b) - 0.5) - first), ivec2(0), last) + shift;
  ivec2 high = clamp(ivec2(ceil(max(a, b) - 0.5) - first) - 1, ivec2(0), last) + shift;
  return vec4(texelFetch(pixels, low, 0).r, texelFetch(pixels, ivec2(high.x, low.y), 0).r,
              texelFetch(pixels, ivec2(low.x, high.y), 0).r, texelFetch(pixels, high, 0).r);
#else
  return texelFetch(pixels, clamp(ivec2(floor(centre) - first), ivec2(0), last) + shift, 0).rrrr;
#endif
}

float edges() {
  vec4 under = texels(0);
  return max(max(under.x, under.y), max(under.z, under.w));
}

float image() {
  return abs(negative - dot(texels(VIEW == IMAGE ? 0 : 1), vec4(0.25)));
}

// Lightness rises evenly in the Oklab space, while the hue turns from violet through red to yellow.
vec3 ember(float t) {
  float lightness = 0.08 + 0.89 * t, hue = radians(275.0 + 190.0 * t);
  float chroma = 0.03 + t * (0.53 - 0.47 * t);
  vec3 cones = mat3(1, 1, 1, 0.3963, -0.1056, -0.0895, 0.2158, -0.0639, -1.2915)
             * vec3(lightness, chroma * cos(hue), chroma * sin(hue));
  vec3 light = mat3(4.0767, -1.2684, -0.0042, -3.3077, 2.6098, -0.7034, 0.2310, -0.3413, 1.7076)
             * (cones * cones * cones);
  return pow(clamp(light, 0.0, 1.0), vec3(1.0 / 2.2));
}

vec3 grey(float value) {
  return vec3(COLOURS == INVERTED ? 1.0 - value : value);
}

void main() {
  bool of_image = VIEW == IMAGE || (VIEW == SPLIT && gl_FragCoord.x < divider);
  float value = of_image ? image() : edges();
  vec3 shade = COLOURS == EMBER && !(VIEW == SPLIT && of_image) ? ember(value) : grey(value);
  if (VIEW == OVERLAY)
    shade = mix(0.7 * grey(image()), COLOURS == EMBER ? shade : vec3(1, 0.75, 0.1), value);
  if (MARK == 1 && value > 0.999995) shade = vec3(1, 0, 0.25);
  colour = vec4(shade, 1);
}
