// What was recorded, and how far to trust it.

/** From this share of lost or truncated samples on, the figure is shown as a warning. */
const WORRYING_SHARE = 0.005;

/** @param {Side} side @returns {string[][]} */
function factsOf(side) {
	const counts = [
		...side.truncations.map(({name, count}) => ({name: `truncated: ${name}`, count})),
		...side.losses.map(({name, count}) => ({name: `lost: ${name}`, count})),
		{name: 'times throttled', count: side.throttles},
		{name: 'damaged parts', count: side.damagedParts},
	];
	return [
		['recorded', side.scope],
		['runs', String(side.runs)],
		['host', side.host],
		['kernel', side.kernel],
		['capture', side.capture],
		...counts.filter(({count}) => count).map(({name, count}) => [name, grouped(count)]),
	].filter(([, value]) => value);
}

/**
 * @param {string} label @param {string[]} values one for each side @param {string} className
 * @returns {HTMLElement}
 */
function figure(label, values, className) {
	return make('div', 'muted', make('b', className, values.join(' → ')), label);
}

/** @param {Side[]} sides @returns {HTMLElement[]} */
function healthOf(sides) {
	const truncated = sides.map(side => side.truncated / side.samples);
	// A process has no stack to walk while it execs or exits.
	const avoidable = sides.map(side => (side.truncated - side.inExecOrExit) / side.samples);
	const lost = sides.map(side => side.lost / (side.samples + side.lost));
	/** @param {number[]} shares @returns {string} */
	const verdict = shares => Math.max(...shares) >= WORRYING_SHARE ? 'bad' : 'plain';

	return [
		figure('samples', sides.map(side => grouped(side.samples)), 'plain'),
		figure('truncated', truncated.map(percent), verdict(avoidable)),
		figure('lost', lost.map(percent), verdict(lost)),
	];
}

/** @param {Profile} profile */
function showHeader({sides, specification}) {
	const [{scope, seconds, start, cpu}] = sides;
	const inOrder = [...sides].reverse();
	const title = scope.replace(/^command /, '') || 'profile';
	const date = start.toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'});
	const remarks = [specification, ...seconds ? [duration(seconds), date] : [], cpu];

	document.title = `${title} · opwalk`;
	element('title').textContent = title;
	element('subtitle').textContent = remarks.filter(Boolean).join(' · ');
	element('health').append(...healthOf(inOrder));
	inOrder.forEach((side, index) => {
		const heading = sides.length > 1 ? ['Before', 'After'][index] : 'Recording';
		element('facts').append(make('h2', '', heading), definitions(factsOf(side)));
	});
}
