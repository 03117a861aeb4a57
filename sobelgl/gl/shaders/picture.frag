#version 330 core
// The rendered region, placed and coloured. In a view with both, the image lies below the edges
// in the texture. The program defines these as 0 or 1, after the first line:
//   EDGES, IMAGE, DIVIDED   the view's layers, and whether they are side by side
//   COLOUR                  the image is three layers: red, green and blue
//   FLOATS                  the texture is float32
//   SHRUNK                  a screen pixel covers more than one texel
//   MARK                    saturated pixels are marked

layout(origin_upper_left) in vec4 gl_FragCoord;
uniform sampler2D pixels;
uniform sampler2D table;  // from picture/colours.py: the image picks the row, the edges the column
uniform vec2 origin;    // of the whole image, on a whole screen pixel so that panning cannot shimmer
uniform vec2 density;   // texels per screen pixel; negative where rows run upward
uniform vec2 first;     // the region's first texel, counted in the whole image
uniform vec2 size;      // of the region, in texels
uniform float divider;  // of the split view
out vec4 colour;

const int ZERO_COLUMN = 255, MISSING_COLUMN = 511, NO_COLUMN = 512, MISSING_ROW = 256, NO_ROW = 257;

// Out of 65535.
float texel(vec2 place, int layer) {
  ivec2 inside = clamp(ivec2(floor(place) - first), ivec2(0), ivec2(size) - 1);
  float value = texelFetch(pixels, inside + ivec2(0, layer * int(size.y)), 0).r;
  return FLOATS == 1 ? value : floor(value * 65535.0 + 0.5);
}

// The 2x2 texels nearest this screen pixel. Always four, however few it covers, so that none is
// passed over and noise is as bright in one pixel as in the next.
vec4 texels(vec2 centre, int layer) {
  return vec4(texel(centre - 0.5, layer), texel(centre + vec2(0.5, -0.5), layer),
              texel(centre + vec2(-0.5, 0.5), layer), texel(centre + 0.5, layer));
}

bool missing(float value) { return FLOATS == 1 && isnan(value); }

float stronger(float a, float b) { return missing(a) || abs(b) > abs(a) ? b : a; }

float edges(vec2 centre) {
  if (SHRUNK == 0) return texel(centre, 0);
  vec4 under = texels(centre, 0);
  return stronger(stronger(under.x, under.y), stronger(under.z, under.w));
}

float image(vec2 centre, int layer) {
  if (SHRUNK == 0) return texel(centre, layer);
  vec4 under = texels(centre, layer);
  if (FLOATS == 0) return dot(under, vec4(0.25));
  float present = dot(vec4(not(isnan(under))), vec4(1));
  vec4 shown = mix(clamp(under, 0.0, 65535.0), vec4(0), isnan(under));
  return present > 0.0 ? dot(shown, vec4(1)) / present : under.x;
}

int level(float value, float lowest) {
  return int(round(trunc(clamp(value, lowest, 65535.0)) / 257.0));
}

void main() {
  vec2 centre = (gl_FragCoord.xy - origin) * density;
  bool image_alone = EDGES == 0 || (DIVIDED == 1 && gl_FragCoord.x < divider);
  bool has_image = image_alone || (IMAGE == 1 && DIVIDED == 0);
  int column = NO_COLUMN;
  float largest = 0.0;
  if (!image_alone) {
    float value = edges(centre);
    column = missing(value) ? MISSING_COLUMN : ZERO_COLUMN + level(value, -65535.0);
    largest = abs(value);
  }
  vec3 found = vec3(0);
  for (int channel = 0; channel <= 2 * COLOUR; channel++) {
    int row = NO_ROW;
    if (has_image) {
      float value = image(centre, EDGES + channel);
      row = missing(value) ? MISSING_ROW : level(value, 0.0);
      if (image_alone && value > largest) largest = value;
    }
    vec3 entry = texelFetch(table, ivec2(column, row), 0).rgb;
    found = COLOUR == 0 ? entry : mix(found, entry, equal(ivec3(0, 1, 2), ivec3(channel)));
  }
  colour = vec4(MARK == 1 && largest >= 65535.0 ? vec3(1, 0, 0.25) : found, 1);
}
