// Activity by thread, where a stretch of time and some threads are chosen.

const LANE_HEIGHT = 18;
/** Beyond this many lanes, threads of one name share a lane, and then the least busy ones. */
const MOST_LANES = 256;

/** @typedef {{label: string, threads: number[], weight: number}} Lane */

/** @param {string} label @param {Lane[]} lanes @returns {Lane} */
function mergeLanes(label, lanes) {
	return {
		label,
		threads: lanes.flatMap(lane => lane.threads),
		weight: lanes.reduce((sum, lane) => sum + lane.weight, 0)
	};
}

/**
 * @param {Profile} profile @param {number} event @returns {Lane[]} all threads, then the busiest
 *         first
 */
function makeLanes({threads, rows}, event) {
	let lanes = threads.map(
		({name, tid}, thread) =>
			({label: tid ? `${name} ${tid}` : name, threads: [thread], weight: 0}));

	for (const context of rows.contexts)
		lanes[context.thread].weight += context.event === event ? context.weight : 0;
	lanes = lanes.filter(lane => lane.weight);
	if (lanes.length > MOST_LANES) {
		/** @type {Map<string, Lane[]>} */
		const byName = new Map(threads.map(({name}) => [name, []]));
		lanes.forEach(lane => byName.get(threads[lane.threads[0]].name)?.push(lane));
		lanes = [...byName]
		                .filter(([, group]) => group.length)
		                .map(([name, group]) =>
		                             mergeLanes(`${name} ×${group.length}`, group));
	}
	lanes.sort((a, b) => b.weight - a.weight);
	if (lanes.length > MOST_LANES)
		lanes.push(mergeLanes('other threads', lanes.splice(MOST_LANES)));
	return lanes.length > 1 ? [mergeLanes('All threads', lanes), ...lanes] : lanes;
}

class Timeline {
	/**
	 * @param {Profile} profile @param {Choice} choice to change @param {() => void} onChange
	 */
	constructor(profile, choice, onChange) {
		this.profile = profile;
		this.choice = choice;
		this.onChange = onChange;
		this.canvas = element('activity');
		this.bucketSeconds = profile.sides[0].seconds / profile.buckets;
		/** @type {Lane[]} */
		this.lanes = [];
		/** @type {Float64Array[]} by lane and bucket */
		this.activity = [];

		this.canvas.onpointerdown = event => this.drag(event);
		element('from').onchange = element('to').onchange = () => this.takeTypedRange();
		element('select-all').onclick = () => {
			choice.threads = null;
			this.select(0, profile.buckets);
		};
	}

	/** Call it when the event has changed. */
	rebuild() {
		const {profile, choice} = this;
		const laneOf = new Int32Array(profile.threads.length);

		this.lanes = makeLanes(profile, choice.event);
		this.activity = this.lanes.map(() => new Float64Array(profile.buckets));
		this.lanes.forEach((lane, index) =>
		                           lane.threads.forEach(thread => laneOf[thread] = index));
		for (const {event, thread, bucket, weight} of profile.rows.contexts) {
			if (event !== choice.event || !weight)
				continue;
			this.activity[0][bucket] += weight;
			if (laneOf[thread])
				this.activity[laneOf[thread]][bucket] += weight;
		}
		element('lanes').replaceChildren(...this.lanes.map((lane, index) => {
			const button = make(
				'button', '', make('span', '', lane.label),
				make('span', 'muted', percent(lane.weight / this.lanes[0].weight)));
			button.title = `${lane.label} (Shift-click to add or remove)`;
			button.onclick = event => this.toggle(
				index, event.shiftKey || event.ctrlKey || event.metaKey);
			return button;
		}));
	}

	/** @param {number} index @returns {boolean} */
	isChosen(index) {
		return index > 0 && !!this.choice.threads?.has(this.lanes[index].threads[0]);
	}

	/** @param {number} index @param {boolean} keepOthers */
	toggle(index, keepOthers) {
		const chosen = this.lanes.filter(
			(_, other) => other === index ? !this.isChosen(other)
		                                      : keepOthers && this.isChosen(other));

		this.choice.threads = index && chosen.length
		                              ? new Set(chosen.flatMap(lane => lane.threads))
		                              : null;
		this.onChange();
	}

	/** @param {number} from @param {number} to */
	select(from, to) {
		this.choice.from = Math.max(0, Math.min(from, this.profile.buckets - 1));
		this.choice.to = Math.max(this.choice.from + 1, Math.min(to, this.profile.buckets));
		this.onChange();
	}

	takeTypedRange() {
		const [from, to] = ['from', 'to'].map(
			id => Math.round(control(id).valueAsNumber / this.bucketSeconds));
		this.select(from || 0, isNaN(to) ? this.profile.buckets : to);
	}

	/**
	 * A click without a drag selects all the time again.
	 * @param {PointerEvent} start
	 */
	drag(start) {
		const {canvas, profile: {buckets}} = this;
		/** @param {PointerEvent} now @returns {[number, number]} */
		const rangeTo = now => {
			const ends = [start, now].map(({offsetX}) => offsetX / canvas.clientWidth *
			                                             buckets);
			return Math.abs(now.offsetX - start.offsetX) < 3 ? [0, buckets] : [
				Math.floor(Math.min(...ends)), Math.ceil(Math.max(...ends))
			];
		};

		canvas.setPointerCapture(start.pointerId);
		canvas.onpointermove = now => this.draw(...rangeTo(now));
		canvas.onpointerup = now => this.select(...rangeTo(now));
		canvas.onlostpointercapture = () => {
			canvas.onpointermove = canvas.onpointerup = null;
			this.show();
		};
	}

	show() {
		const {from, to, threads} = this.choice;
		const decimals = Math.max(0, 1 - Math.floor(Math.log10(this.bucketSeconds || 1)));

		control('from').value = (from * this.bucketSeconds).toFixed(decimals);
		control('to').value = (to * this.bucketSeconds).toFixed(decimals);
		control('select-all').disabled = !threads && to - from === this.profile.buckets;
		[...element('lanes').children].forEach(
			(button, index) =>
				button.setAttribute('aria-pressed', String(this.isChosen(index))));
		this.draw(from, to);
	}

	/** @param {number} from @param {number} to */
	draw(from, to) {
		const height = (this.lanes.length + 1) * LANE_HEIGHT;
		const pen = freshCanvas(this.canvas, height);
		const step = this.canvas.clientWidth / this.profile.buckets;
		const peaks = this.activity.map(weights => Math.max(...weights));
		const threadPeak = Math.max(...peaks.slice(1));

		if (to - from < this.profile.buckets) {
			pen.fillStyle = themed('--wash');
			pen.fillRect(from * step, 0, (to - from) * step, height);
		}
		this.drawAxis(pen, height);
		const [chosenColour, otherColour] = [themed('--activity'), themed('--line')];
		this.activity.forEach((weights, lane) => weights.forEach((weight, bucket) => {
			const inLane = !this.choice.threads || this.isChosen(lane);
			const bar = Math.max(1, (LANE_HEIGHT - 3) * weight /
			                                (lane ? threadPeak : peaks[0]));
			const left = Math.round(bucket * step);

			if (!weight)
				return;
			pen.fillStyle = inLane && bucket >= from && bucket < to ? chosenColour
			                                                        : otherColour;
			pen.fillRect(left, (lane + 2) * LANE_HEIGHT - 1 - bar,
			             Math.round((bucket + 1) * step) - left, bar);
		}));
	}

	/** @param {CanvasRenderingContext2D} pen @param {number} height */
	drawAxis(pen, height) {
		const {seconds} = this.profile.sides[0];
		const width = this.canvas.clientWidth;
		const roughStep = seconds * 80 / width;
		const power = 10 ** Math.floor(Math.log10(roughStep));
		const step = power * ([1, 2, 5].find(factor => factor * power >= roughStep) ?? 10);

		for (let tick = 0; step > 0 && tick * step < seconds; tick++) {
			const x = Math.round(tick * step / seconds * width);
			pen.fillStyle = themed('--line');
			pen.fillRect(x, 0, 1, height);
			pen.fillStyle = themed('--muted');
			if (x < width - 50)
				pen.fillText(`${Number((tick * step).toPrecision(6))} s`, x + 4,
					     LANE_HEIGHT / 2);
		}
	}
}
