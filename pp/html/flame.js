// The flame graph: its layout, drawing, pointer and keys.

const ROW_HEIGHT = 18;
const NARROWEST_FRAME = 0.5;
const NARROWEST_LABEL = 24;
/** By kind of function: the legend's name, the first hue, the range of hues, the saturation. */
const PALETTE = [
	{name: '', hue: 218, range: 0, saturation: 16},
	{name: 'program', hue: 18, range: 28, saturation: 92},
	{name: 'library', hue: 130, range: 40, saturation: 46},
	{name: 'kernel', hue: 200, range: 26, saturation: 74},
	{name: 'generated', hue: 255, range: 20, saturation: 66},
	{name: '', hue: 218, range: 0, saturation: 8},
];
const TRUNCATED_COLOUR = 'hsl(356 80% 72%)';
const MATCH_COLOUR = 'hsl(305 85% 76%)';

/** @param {Func} func @returns {string} */
function colourOf(func) {
	if (func.kind === Kind.marker && func.name === '[truncated]')
		return TRUNCATED_COLOUR;

	const {hue, range, saturation} = PALETTE[func.kind];
	let hash = 0;
	for (let i = 0; i < Math.min(func.name.length, 64); i++)
		hash = Math.imul(hash ^ func.name.charCodeAt(i), 0x01000193);
	const lightness = !range ? 84 : (func.inlined ? 82 : 69) + (hash >>> 8) % 8;
	return `hsl(${hue + (hash >>> 16) % (range + 1)} ${saturation}% ${lightness}%)`;
}

/** @param {number} change from -1 to 1 @returns {string} */
function colourOfChange(change) {
	const strength = Math.sqrt(Math.abs(change));
	return `hsl(${change > 0 ? 2 : 216} ${Math.min(85, 300 * strength)}% ${
		90 - 24 * strength}%)`;
}

/** @param {Frame} frame @returns {number} */
function changeOf({totals: [after, before]}) {
	return before ? after.share - before.share : 0;
}

class FlameGraph {
	/** @param {Profile} profile @param {(func: number) => void} onChoose */
	constructor(profile, onChoose) {
		this.profile = profile;
		this.onChoose = onChoose;
		this.box = element('flame');
		this.canvas = element('frames');
		this.event = profile.events[0];
		this.inverted = false;
		this.root = this.zoomed = this.cursor = new Frame(0, null, [nothing()], () => []);
		/** @type {Frame[][]} by depth, from left to right */
		this.rows = [];
		/** @type {?boolean[]} by function */
		this.matches = null;
		/** @type {string[]} by function */
		this.colours = [];
		this.largestChange = 0;

		this.box.onscroll = () => this.draw();
		this.box.onkeydown = event => this.press(event);
		this.canvas.onmousemove = event => this.hover(event);
		this.canvas.onmouseleave = () => element('tooltip').hidden = true;
		this.canvas.onclick = event => this.choose(this.frameAt(event));
		element('reset').onclick = () => this.zoom(this.root);
		this.showLegend();
	}

	/**
	 * Shows other samples, and keeps the zoom as far as its stack is among them.
	 * @param {Frame} root @param {ProfileEvent} event @param {boolean} inverted
	 */
	show(root, event, inverted) {
		let kept = root;
		const path = inverted === this.inverted ? this.pathTo(this.zoomed).slice(1) : [];
		for (const {func} of path) {
			const child = kept.children.find(frame => frame.func === func);
			if (!child)
				break;
			kept = child;
		}
		Object.assign(this, {root, event, inverted});
		this.zoom(kept);
	}

	showLegend() {
		const kinds = new Set(this.profile.functions.map(func => func.kind));
		const keys = this.profile.sides.length > 1
			? [['larger share', colourOfChange(1)], ['smaller share', colourOfChange(-1)]]
			: PALETTE.flatMap(({name}, kind) => name && kinds.has(kind) ? [[name, colourOf({name, kind, image: '', inlined: false})]] : []);

		for (const [name, colour] of keys) {
			const swatch = make('i', '');
			swatch.style.background = colour;
			element('legend').append(swatch, name);
		}
	}

	/** @param {Frame} frame @returns {Frame[]} from the root down */
	pathTo(frame) {
		const path = [frame];
		while (frame.parent)
			path.push(frame = frame.parent);
		return path.reverse();
	}

	/** @param {?Frame} frame */
	choose(frame) {
		if (!frame)
			return;
		this.zoom(frame);
		if (this.profile.functions[frame.func].kind !== Kind.program)
			this.onChoose(frame.func);
	}

	/** @param {Frame} frame */
	zoom(frame) {
		this.zoomed = frame;
		control('reset').disabled = frame === this.root;
		element('tooltip').hidden = true;
		this.layOut();
		this.moveTo(frame);
	}

	layOut() {
		const width = this.canvas.clientWidth;
		const scale = width / this.zoomed.size;

		this.rows = this.pathTo(this.zoomed)
		                    .map(frame => [Object.assign(frame, {x: 0, width})]);
		for (let row = [this.zoomed]; row.length;) {
			row = row.flatMap(parent => {
				let x = parent.x;
				return parent.children.filter(child => {
					child.x = x;
					child.width = child.size * scale;
					x += child.width;
					return child.width >= NARROWEST_FRAME;
				});
			});
			this.rows.push(row);
		}
		this.largestChange = this.rows.flat().reduce(
			(most, frame) => Math.max(most, Math.abs(changeOf(frame))), 0.01);
		element('flame-extent').style.height = `${this.rows.length * ROW_HEIGHT}px`;
	}

	draw() {
		const {scrollTop, clientHeight} = this.box;
		const pen = freshCanvas(this.canvas, clientHeight);

		pen.translate(0, -scrollTop);
		this.rows
			.slice(Math.floor(scrollTop / ROW_HEIGHT),
		               Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT))
			.forEach(row => row.forEach(frame => this.drawFrame(pen, frame)));
		if (this.cursor !== this.root) {
			pen.globalAlpha = 1;
			pen.strokeStyle = themed('--text');
			pen.strokeRect(this.cursor.x + 0.5, this.cursor.depth * ROW_HEIGHT + 0.5,
			               this.cursor.width - 1, ROW_HEIGHT - 2);
		}
	}

	/** @param {CanvasRenderingContext2D} pen @param {Frame} frame */
	drawFrame(pen, frame) {
		const func = this.profile.functions[frame.func];
		const {x, width} = frame;
		const y = frame.depth * ROW_HEIGHT;
		const isMatch = this.matches?.[frame.func];

		pen.globalAlpha = frame.depth < this.zoomed.depth || isMatch === false ? 0.55 : 1;
		if (frame.totals.length > 1)
			pen.fillStyle = colourOfChange(changeOf(frame) / this.largestChange);
		else
			pen.fillStyle = this.colours[frame.func] ??= colourOf(func);
		if (isMatch)
			pen.fillStyle = MATCH_COLOUR;
		pen.fillRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1);
		if (width < NARROWEST_LABEL)
			return;

		const name = displayName(func);
		let label = name.slice(0, width / 3);
		for (let length = label.length, taken;
		     length > 0 && (taken = pen.measureText(label).width) > width - 8;) {
			length = Math.min(length - 1, Math.floor(length * (width - 8) / taken));
			label = length > 0 ? `${name.slice(0, length)}…` : '';
		}
		pen.globalAlpha = 1;
		pen.fillStyle = '#1c2330';
		pen.fillText(label, x + 4, y + ROW_HEIGHT / 2);
	}

	/** @param {MouseEvent} event @returns {?Frame} */
	frameAt({offsetX, offsetY}) {
		const row = this.rows[Math.floor((offsetY + this.box.scrollTop) / ROW_HEIGHT)];
		return row?.find(({x, width}) => x <= offsetX && offsetX < x + width) ?? null;
	}

	/** @param {Frame} frame @returns {string[][]} */
	describe(frame) {
		/** @param {Amount} amount @returns {string} */
		const text = ({share, count}) =>
			`${percent(share)} (${quantity(count, this.event)})`;
		const [total, before] = frame.totals;

		if (before)
			return [
				['before', text(before)], ['after', text(total)],
				['change', `${points(changeOf(frame))} points`]
			];
		if (this.inverted)
			return [['total', text(total)]];

		const self = {...total};
		for (const {totals: [child]} of frame.children) {
			self.count -= child.count;
			self.share -= child.share;
		}
		return [['total', text(total)], ['self', text(self.count ? self : nothing())]];
	}

	/** @param {MouseEvent} event */
	hover(event) {
		const frame = this.frameAt(event);
		const tip = element('tooltip');

		tip.hidden = !frame;
		if (!frame)
			return;

		const func = this.profile.functions[frame.func];
		tip.replaceChildren(
			make('b', '', displayName(func)), definitions([
				...func.image ? [['in', func.image]] : [], ...this.describe(frame)
			]));
		tip.style.left = '0';
		tip.style.left = `${
			Math.max(0, Math.min(event.clientX + 12,
			                     innerWidth - tip.offsetWidth - 20))}px`;
		tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight)}px`;
	}

	/** @param {Frame} frame */
	moveTo(frame) {
		const {box} = this;
		const top = frame.depth * ROW_HEIGHT;
		const figures = this.describe(frame).map(pair => pair.join(' '));

		this.cursor = frame;
		box.scrollTop =
			Math.min(Math.max(box.scrollTop, top - box.clientHeight * 0.75), top);
		element('status').textContent =
			[displayName(this.profile.functions[frame.func]), ...figures].join(' · ');
		this.draw();
	}

	/** @param {KeyboardEvent} event */
	press(event) {
		const {cursor, rows} = this;
		const row = rows[cursor.depth];
		const below = rows[cursor.depth + 1].filter(frame => frame.parent === cursor);
		/** @type {Record<string, ?Frame>} */
		const targets = {
			ArrowLeft: row[row.indexOf(cursor) - 1],
			ArrowRight: row[row.indexOf(cursor) + 1],
			ArrowUp: cursor.parent,
			ArrowDown: below.sort((a, b) => b.width - a.width)[0],
		};

		if (event.altKey || event.ctrlKey || event.metaKey)
			return;
		if (event.key === 'Enter')
			this.choose(cursor);
		else if (event.key in targets)
			this.moveTo(targets[event.key] ?? cursor);
		else
			return;
		event.preventDefault();
	}

	resize() {
		this.layOut();
		this.moveTo(this.rows[this.cursor.depth]?.includes(this.cursor) ? this.cursor
		                                                                : this.zoomed);
	}
}
