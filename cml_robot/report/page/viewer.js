// The 3D view of each run (its data comes from view.py), and the choice among runs.

const ARMS = JSON.parse(document.getElementById("arms").textContent);
const PIXELS = 2; // drawn for each CSS pixel, which smooths edges
const MOST_LABELS = 12;
const TIGHT = [255, 125, 50], OTHER = [232, 208, 178], SAMPLE = [225, 60, 150];
const OBJECT = [160, 142, 250], GRASP = "#0b7a3e", RELEASE = "#b0257a";

class Viewer {
  constructor(section) {
    this.section = section;
    this.data = JSON.parse(section.querySelector("script").textContent);
    this.canvas = section.querySelector("canvas");
    this.slider = section.querySelector("input");
    this.duration = this.data.times.at(-1);
    this.time = this.data.tightTime ?? 0;
    this.camera = { yaw: 0.75, pitch: 0.45, zoom: 1, close: false };
    this.listen();
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  listen() {
    const { canvas, camera } = this;
    const on = (selector, type, act) =>
      this.section.querySelector(selector)?.addEventListener(type, (event) => {
        act(event);
        this.redraw();
      }, { passive: false });
    const move = (right, down, closer) => {
      camera.yaw -= right;
      camera.pitch = Math.max(-1.57, Math.min(1.57, camera.pitch + down));
      camera.zoom = Math.max(0.1, Math.min(30, camera.zoom * Math.exp(closer)));
    };
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons) return;
      move(event.movementX / 150, event.movementY / 150, 0);
      this.redraw();
    });
    on("canvas", "wheel", (event) => {
      event.preventDefault();
      move(0, 0, -0.12 * Math.sign(event.deltaY));
    });
    on("canvas", "keydown", (event) => {
      const step = {
        ArrowLeft: [-0.1, 0, 0], ArrowRight: [0.1, 0, 0], ArrowUp: [0, -0.1, 0], ArrowDown: [0, 0.1, 0],
        "+": [0, 0, 0.2], "-": [0, 0, -0.2],
      }[event.key];
      if (!step || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      move(...step);
    });
    on("input", "input", () => this.seek(Number(this.slider.value)));
    on(".tightest", "click", () => this.seek(this.data.tightTime));
    on(".viewer", "click", ({ target }) => target.dataset.time && this.seek(Number(target.dataset.time)));
    on(".closer", "click", (event) => {
      Object.assign(camera, { close: !camera.close, zoom: 1 });
      event.target.textContent = camera.close ? "Whole arm" : "Close-up";
    });
    on(".play", "click", () => {
      if (this.began !== undefined) return this.seek(this.time);
      this.began = performance.now() - 1000 * (this.time < this.duration ? this.time : 0);
    });
  }

  seek(time) {
    this.time = time;
    this.began = undefined;
  }

  redraw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => {
      if (this.began !== undefined) this.time = (performance.now() - this.began) / 1000;
      if (this.time >= this.duration) this.seek(this.duration);
      this.draw();
      if (this.began !== undefined) this.redraw();
    });
  }

  linkPoses() {
    const { times, poses } = this.data, time = Math.min(this.time, this.duration);
    const next = Math.max(1, times.findIndex((later) => later >= time));
    const share = (time - times[next - 1]) / (times[next] - times[next - 1] || 1);
    return poses[next - 1].map((pose, link) => blendPoses(pose, poses[next][link], share));
  }

  // Each object now. A held one is posed in the tool's frame, so it moves as one with the hand.
  objects(tool) {
    return this.data.objects.map((body) => {
      const placement = body.placements.findLast(({ start }) => start <= this.time);
      const carry = (point) => (placement.held ? transform(tool, point) : point);
      return {
        ...body,
        points: body.vertices.map((vertex) => carry(transform(placement.pose, vertex))),
        centre: carry(placement.pose.slice(0, 3)),
        samples: placement === body.placements[0] ? body.samples : [],
      };
    });
  }

  // An orthographic camera on the paths, or on all that the arm sweeps. Obstacles may be as big as a room.
  projection(width, height) {
    const { yaw, pitch, zoom, close } = this.camera, { path, takes, poses, objects } = this.data;
    const standing = objects.map((body) => body.placements[0].pose);
    const points = [...path, ...takes.flat(), ...(close ? [] : [...poses.flat(), ...standing])];
    const bound = (pick) => [0, 1, 2].map((i) => points.reduce((m, p) => pick(m, p[i]), points[0][i]));
    const low = bound(Math.min), size = minus(bound(Math.max), low);
    const centre = low.map((value, i) => value + size[i] / 2);
    const scale = (1.25 * zoom * Math.min(width, height)) / (Math.hypot(...size) + 0.15);
    const eye = [Math.cos(pitch) * Math.cos(yaw), Math.cos(pitch) * Math.sin(yaw), Math.sin(pitch)];
    const right = [-Math.sin(yaw), Math.cos(yaw), 0], up = cross(eye, right);
    return (point) => {
      const v = minus(point, centre);
      return [width / 2 + scale * dot(v, right), height / 2 - scale * dot(v, up), scale * dot(v, eye)];
    };
  }

  draw() {
    const { canvas, data, section } = this;
    const width = PIXELS * canvas.clientWidth, height = PIXELS * canvas.clientHeight;
    if (!width || !height) {
      this.layers = undefined; // a hidden run gives its buffers back
      return;
    }
    if (!this.layers || canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
      const count = [...data.obstacles, ...data.objects].some((body) => body.samples.length) ? 3 : 2;
      this.layers = Array.from({ length: count }, () => new Layer(width, height));
    }
    const context = canvas.getContext("2d"), project = this.projection(width, height);
    const [arm, obstacles, samples] = this.layers, poses = this.linkPoses();
    const objects = this.objects(poses[data.tool]);
    const step = data.steps.findLast(({ start }) => start <= this.time);
    const solid = (layer, body, pose, colour) =>
      layer.solid(body.vertices.map((vertex) => project(transform(pose, vertex))), body.faces, colour);
    const line = (points, colour, thickness, visible = () => true) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: PIXELS * thickness, lineJoin: "round" });
      context.beginPath();
      points.map(project).forEach((p) => context[visible(p) ? "lineTo" : "moveTo"](p[0], p[1]));
      context.stroke();
    };
    const label = (text, point, colour, down = 0) => {
      const [x, y] = project(point);
      context.font = 12 * PIXELS + "px system-ui, sans-serif";
      Object.assign(context, { fillStyle: colour, strokeStyle: "#fffc", lineWidth: 5, textAlign: "center" });
      context.strokeText(text, x, y + PIXELS * down);
      context.fillText(text, x, y + PIXELS * down);
    };

    context.clearRect(0, 0, width, height);
    for (let tenth = -8; tenth <= 8; tenth++) {
      line([[tenth / 10, -0.8, 0], [tenth / 10, 0.8, 0]], "#d3dae6", 0.7);
      line([[-0.8, tenth / 10, 0], [0.8, tenth / 10, 0]], "#d3dae6", 0.7);
    }
    for (const [name, end] of [["x 0.3 m", [0.3, 0, 0]], ["y 0.3 m", [0, 0.3, 0]]]) {
      line([[0, 0, 0], end], "#97a3b6", 1);
      label(name, end, "#5c687b");
    }
    arm.clear();
    for (const hull of ARMS[data.arm]) {
      solid(arm, hull, poses[hull.link], hull.link === data.tightLink ? [255, 220, 112] : [236, 241, 250]);
    }
    for (const body of objects) arm.solid(body.points.map(project), body.faces, OBJECT);
    obstacles.clear(arm);
    for (const body of data.obstacles) solid(obstacles, body, body.pose, body.tight ? TIGHT : OTHER);
    arm.paint(context, 1);
    obstacles.paint(context, 0.8);
    if (samples) {
      samples.clear(obstacles);
      for (const body of [...data.obstacles, ...objects]) {
        for (const pose of body.samples) solid(samples, body, pose, SAMPLE);
      }
      samples.paint(context, 0.25);
    }

    for (const region of data.regions) {
      for (const points of region.lines) line(points, "#8a4fd0", 1.2);
      label(region.name, region.lines[1][0], "#5b2a99");
    }
    const paths = data.takes.map((take) => [take, "#12a087", 1.1]);
    for (const { name, path } of data.replannings) {
      paths.push([path, "#d99a00", 1.6]);
      label(name, path[0], "#7a5600");
    }
    paths.push([data.path, data.planned ? "#1d5fe0" : "#c22a2a", 2.8]);
    for (const [points, colour, thickness] of paths) {
      line(points, colour + "38", thickness);
      line(points, colour, thickness, (point) => !obstacles.hides(point));
    }
    for (const body of data.obstacles) {
      if (body.tight || data.obstacles.length <= MOST_LABELS) label(body.name, body.pose, "#7a3206");
    }
    for (const body of objects) {
      if (!body.tight && objects.length > MOST_LABELS) continue;
      label(body.tight && !data.planned ? body.name + " (at fault)" : body.name, body.centre, "#3d2a9c", 26);
    }
    // Only the present step's, since the next one often grasps where this one releases.
    for (const event of step?.events ?? []) {
      const [x, y] = project(event.place), colour = event.closes ? GRASP : RELEASE;
      Object.assign(context, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 1.5 * PIXELS });
      context.beginPath();
      context.arc(x, y, 4.5 * PIXELS, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
      label(event.label, event.place, colour, event.closes ? -24 : -10);
    }

    section.querySelectorAll(".moments").forEach((row, i) => row.classList.toggle("current", data.steps[i] === step));
    this.slider.value = this.time;
    section.querySelector("output").textContent = this.time.toFixed(2) + " s";
    section.querySelector(".play").textContent = this.began === undefined ? "Play" : "Pause";
    section.style.setProperty("--now", (100 * this.time) / this.duration + "%");
  }
}

const sections = [...document.querySelectorAll("section")], choices = [...document.querySelectorAll(".choice")];
function choose(chosen) {
  sections.forEach((section, index) => (section.hidden = index !== chosen));
  choices.forEach((row, index) => row.classList.toggle("chosen", index === chosen));
}
choices.forEach((row, index) => row.addEventListener("click", (event) => {
  event.preventDefault();
  choose(index);
}));
// The run that the address names, else the first that went wrong, else the last.
choose([
  sections.findIndex((section) => "#" + section.id === location.hash),
  sections.findIndex((section) => section.querySelector(".bad")),
  sections.length - 1,
].find((index) => index >= 0));
sections.forEach((section) => new Viewer(section).draw());
