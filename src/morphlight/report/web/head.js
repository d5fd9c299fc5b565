// Builds a head from the model's modes, and draws it with WebGL under one lamp.

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec3 colour;
uniform mat4 turn;
out vec3 facing, albedo;
void main() {
  // Millimetres: the head turns about a point between its ears, 900 mm from the eye.
  vec3 seen = mat3(turn) * (position - vec3(0, -5, -40));
  float distance = 900.0 - seen.z;
  gl_Position = vec4(6.0 * seen.xy, -distance * seen.z / 400.0, distance);
  facing = mat3(turn) * normal;
  albedo = colour;
}`;
const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
uniform vec3 lamp;
uniform float ambient, skin;
in vec3 facing, albedo;
out vec4 pixel;
void main() {
  vec3 normal = normalize(facing), matt = pow(mix(vec3(0.8), max(albedo, 0.0), skin), vec3(2.2));
  float lit = max(dot(normal, lamp), 0.0), gloss = 0.04 * lit * pow(max(reflect(-lamp, normal).z, 0.0), 12.0);
  // Ambient light is a little stronger from the front, so that the side in shadow keeps its form.
  vec3 colour = matt * ambient * (0.5 + 0.5 * normal.z) + (1.0 - ambient) * (matt * lit + gloss);
  pixel = vec4(pow(colour, vec3(1.0 / 2.2)), 1);
}`;

function combined([mean, ...modes], weights) {
  const sum = mean.slice();
  weights.forEach((weight, index) => {
    const mode = modes[index];
    if (weight) for (let at = 0; at < sum.length; at++) sum[at] += weight * mode[at];
  });
  return sum;
}

function vertexNormals(points, triangles) {
  const normals = new Float32Array(points.length);
  for (let at = 0; at < triangles.length; at += 3) {
    const [a, b, c] = [3 * triangles[at], 3 * triangles[at + 1], 3 * triangles[at + 2]];
    for (let axis = 0; axis < 3; axis++) {
      const [u, v] = [(axis + 1) % 3, (axis + 2) % 3];
      const area =
        (points[b + u] - points[a + u]) * (points[c + v] - points[a + v]) -
        (points[b + v] - points[a + v]) * (points[c + u] - points[a + u]);
      normals[a + axis] += area;
      normals[b + axis] += area;
      normals[c + axis] += area;
    }
  }
  // Otherwise a vertex with large triangles would outweigh its neighbours.
  for (let at = 0; at < normals.length; at += 3) {
    const length = Math.hypot(normals[at], normals[at + 1], normals[at + 2]) || 1;
    for (let axis = 0; axis < 3; axis++) normals[at + axis] /= length;
  }
  return normals;
}

class HeadView {
  constructor(gl, model) {
    this.gl = gl;
    this.shape = model.shape.map(unpacked);
    this.colour = model.colour.map(unpacked);
    this.triangles = new Uint32Array(bufferOf(model.triangles));
    this.identityModes = this.shape.length - 1 - model.expressions.length;
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, this.triangles, gl.STATIC_DRAW);
    this.buffers = [0, 1, 2].map(() => gl.createBuffer());
  }

  // The coefficients are those of identity, expression and albedo, in that order.
  load(coefficients, withExpression) {
    const [gl, shapeModes] = [this.gl, this.shape.length - 1];
    const points = combined(this.shape, coefficients.subarray(0, withExpression ? shapeModes : this.identityModes));
    const colours = combined(this.colour, coefficients.subarray(shapeModes));
    [points, vertexNormals(points, this.triangles), colours].forEach((values, location) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[location]);
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.DYNAMIC_DRAW);
      gl.vertexAttribPointer(location, 3, gl.FLOAT, false, 0, 0);
      gl.enableVertexAttribArray(location);
    });
  }

  draw([yaw, pitch, roll], { azimuth, elevation, ambient, skin }) {
    const gl = this.gl;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    const turn = new DOMMatrix().rotate(0, yaw, 0).rotate(pitch, 0, 0).rotate(0, 0, roll);
    const lamp = new DOMMatrix().rotate(0, azimuth, 0).rotate(-elevation, 0, 0).transformPoint({ z: 1 });
    gl.uniformMatrix4fv(uniform("turn"), false, turn.toFloat32Array());
    gl.uniform3f(uniform("lamp"), lamp.x, lamp.y, lamp.z);
    gl.uniform1f(uniform("ambient"), ambient);
    gl.uniform1f(uniform("skin"), skin);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawElements(gl.TRIANGLES, this.triangles.length, gl.UNSIGNED_INT, 0);
  }
}
