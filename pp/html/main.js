// Ties the views to one choice of event, time and threads.

/** @param {Func[]} functions @param {string} text @returns {?boolean[]} null for no search */
function matchFunctions(functions, text) {
	const lowered = text.toLowerCase();
	/** @type {?RegExp} */
	let pattern = null;

	try {
		pattern = new RegExp(text, 'i');
	} catch {
		// A name such as "operator[](int" is still worth looking for as it stands.
	}
	return text ? functions.map(({name}, func) =>
	                                    func > 0 && (name.toLowerCase().includes(lowered) ||
	                                                 !!pattern?.test(name)))
	            : null;
}

/** @param {ProfileEvent} event @param {ProfileEvent[]} events @returns {string} */
function eventLabel(event, events) {
	const hasTwin = events.some(other => other !== event && other.name === event.name);
	return [
		hasTwin ? `${event.name}:${event.count}:${event.unitMask}` : event.name, event.modes
	].filter(Boolean)
		.join(', ');
}

class Page {
	/** @param {Profile} profile */
	constructor(profile) {
		const {events, rows, sides, buckets} = profile;
		const firstEvent = rows.contexts.reduce((first, {event}) => Math.min(first, event),
		                                        events.length - 1);

		this.profile = profile;
		/** @type {Choice} */
		this.choice = {event: firstEvent, from: 0, to: buckets, threads: null};
		/** @type {Tally[]} */
		this.tallies = [];
		this.inverted = false;
		this.table = new FunctionTable(profile);
		this.flame = new FlameGraph(profile, func => this.table.choose(func));
		// Two sessions have no time in common, and some imports have none at all.
		this.timeline = sides.length === 1 && sides[0].seconds
		                        ? new Timeline(profile, this.choice, () => this.count())
		                        : null;
		element('timeline-panel').hidden = !this.timeline;

		element('event').append(...events.map(
			(event, index) =>
				Object.assign(new Option(eventLabel(event, events), String(index),
		                                         false, index === firstEvent),
		                              {title: event.description})));
		element('event').onchange = () => this.chooseEvent();
		element('invert').onclick = () => this.invert();
		element('search').oninput = () => this.search();
		document.onkeydown = event => this.press(event);
		onresize = matchMedia('(prefers-color-scheme: dark)').onchange = () => {
			this.timeline?.show();
			this.flame.resize();
		};
	}

	/** @returns {ProfileEvent} */
	get event() {
		return this.profile.events[this.choice.event];
	}

	chooseEvent() {
		Object.assign(this.choice, {event: Number(control('event').value), threads: null});
		this.timeline?.rebuild();
		this.count();
	}

	count() {
		this.tallies = this.profile.sides.map(
			(_, side) => new Tally(this.profile, side, this.choice));
		element('selected').textContent = quantity(this.tallies[0].count, this.event);
		this.timeline?.show();
		this.showFlame();
		this.showMatchedShare();
		// The graph reaches the screen first.
		element('functions').setAttribute('aria-busy', 'true');
		requestAnimationFrame(
			() => setTimeout(() => {
				performance.mark('graph drawn');
				this.table.show(this.tallies, this.event);
				element('functions').setAttribute('aria-busy', 'false');
				performance.mark('table drawn');
			}));
	}

	showFlame() {
		const framesOf = this.inverted ? invertedFrames : topDownFrames;
		this.flame.show(framesOf(this.profile, this.tallies), this.event, this.inverted);
	}

	invert() {
		this.inverted = !this.inverted;
		element('invert').setAttribute('aria-pressed', String(this.inverted));
		this.showFlame();
	}

	search() {
		this.flame.matches = this.table.matches =
			matchFunctions(this.profile.functions, control('search').value);
		this.showMatchedShare();
		this.flame.draw();
		if (this.table.columns.length)
			this.table.draw();
	}

	showMatchedShare() {
		const {matches} = this.flame;
		const shares =
			matches &&
			this.tallies.map(
				tally => percent(
					tally.totalsBy(func => matches[func] ? 0 : -1)[0].share));

		element('matched').textContent =
			shares ? `${shares.reverse().join(' → ')} match` : '';
	}

	/** @param {KeyboardEvent} event */
	press(event) {
		const isTyping = event.target instanceof HTMLInputElement ||
		                 event.target instanceof HTMLSelectElement;

		if (event.key === 'Escape' && event.target === element('search')) {
			control('search').value = '';
			this.search();
			element('flame').focus();
		} else if (isTyping || event.ctrlKey || event.metaKey || event.altKey) {
			return;
		} else if (event.key === 'Escape') {
			this.flame.zoom(this.flame.root);
		} else if (event.key === '/') {
			event.preventDefault();
			control('search').select();
			control('search').focus();
		} else if (event.key === 'i') {
			this.invert();
		}
	}
}

/** @type {Page} */
let page;

async function start() {
	const [text, numbers] = await Promise.all([inflate('text'), inflate('numbers')]);
	const profile = readProfile(new Reader(text, numbers));

	showHeader(profile);
	page = new Page(profile);
	page.chooseEvent();
}

start().catch(error => element('title').textContent =
                      `This page is damaged, or the browser is too old for it: ${error}`);
