// The table of functions, and the callers and callees of the chosen one.

const ROWS_AT_ONCE = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className
 * @property {(func: number) => number|string} key to sort by
 * @property {(func: number) => HTMLElement} cell
 */

/**
 * @param {string} title @param {string} className @param {(func: number) => string}
 *         key @returns {Column}
 */
function textColumn(title, className, key) {
	return {
		title,
		className,
		key,
		cell: func => Object.assign(make('td', className, key(func)), {title: key(func)})
	};
}

/**
 * The share, and in a differential its change.
 * @param {string} title @param {Amount[][]} sides by function @param {ProfileEvent}
 *         event @returns {Column[]}
 */
function shareColumns(title, [after, before], event) {
	/** @param {number} func @returns {HTMLElement} */
	function shareCell(func) {
		const cell = make('td', 'number share', percent(after[func].share));
		cell.style.setProperty('--share', after[func].share.toFixed(3));
		cell.title = quantity(after[func].count, event);
		return cell;
	}
	/** @param {number} func @returns {number} */
	const change = func => after[func].share - before[func].share;
	/** @param {number} func @returns {HTMLElement} */
	const changeCell = func => make('td',
	                                `number ${
						Math.abs(change(func)) < 5e-5 ? 'muted'
						: change(func) > 0            ? 'more'
									      : 'less'}`,
		                        points(change(func)));
	/** @type {Column} */
	const share = {title, className: 'number', key: func => after[func].share, cell: shareCell};

	return before ? [share, {title: `Δ ${title}`, className: 'number', key: change, cell: changeCell}] : [share];
}

/** @param {Amount[]} amounts by function @param {ProfileEvent} event @returns {Column} */
function countColumn(amounts, event) {
	return {
		title: event.isWait ? 'Time' : 'Samples',
		className: 'number',
		key: func => amounts[func].count,
		cell: func => make('td', 'number muted',
		                   event.isWait ? quantity(amounts[func].count, event)
		                                : grouped(amounts[func].count)),
	};
}

class FunctionTable {
	/** @param {Profile} profile */
	constructor(profile) {
		this.profile = profile;
		this.event = profile.events[0];
		/** @type {Tally[]} */
		this.tallies = [];
		/** @type {Column[]} */
		this.columns = [];
		/** @type {number[]} those with samples */
		this.functions = [];
		/** @type {?boolean[]} by function */
		this.matches = null;
		this.sortColumn = profile.sides.length > 1 ? 1 : 0;
		this.descending = true;
		this.limit = ROWS_AT_ONCE;
		this.chosen = 0;

		element('more').onclick = () => {
			this.limit *= 4;
			this.draw();
		};
	}

	/** @param {Tally[]} tallies @param {ProfileEvent} event */
	show(tallies, event) {
		const {functions} = this.profile;
		const selves = tallies.map(tally => tally.selves());
		const totals = tallies.map(tally => tally.totalsBy(func => func));

		Object.assign(this, {tallies, event});
		this.functions = this.withSamples(totals).filter(func => functions[func].kind !==
		                                                         Kind.program);
		this.columns = [
			...shareColumns('Self', selves, event),
			...tallies.length > 1 ? [] : [countColumn(selves[0], event)],
			...shareColumns('Total', totals, event),
			this.nameColumn('Function'),
			textColumn('Image', 'image', func => functions[func].image),
		];
		this.choose(this.functions.includes(this.chosen) ? this.chosen
		                                                 : this.sorted()[0] ?? 0);
	}

	/** @param {Amount[][]} sides @returns {number[]} */
	withSamples(sides) {
		return [...this.profile.functions.keys()].filter(
			func => sides.some(amounts => amounts[func].count));
	}

	/** @param {string} title @returns {Column} */
	nameColumn(title) {
		return textColumn(title, 'name', func => displayName(this.profile.functions[func]));
	}

	/** @returns {number[]} */
	sorted() {
		const {key} = this.columns[this.sortColumn];
		const sign = this.descending ? -1 : 1;

		return this.functions.filter(func => this.matches?.[func] ?? true)
		        .map(func => ({func, key: key(func)}))
		        .sort((a, b) => a.key < b.key   ? -sign
		                        : a.key > b.key ? sign
		                                        : 0)
		        .map(({func}) => func);
	}

	/**
	 * @param {string} id @param {Column[]} columns @param {number[]}
	 *         functions @returns {HTMLElement[]} the headers
	 */
	fill(id, columns, functions) {
		const headers = columns.map(({className, title}) => make('th', className, title));
		const body = make('tbody', '');

		for (const func of functions) {
			const row = make('tr', func === this.chosen ? 'chosen' : '',
			                 ...columns.map(({cell}) => cell(func)));
			row.tabIndex = 0;
			row.onclick = () => this.choose(func);
			row.onkeydown = ({key}) => key === 'Enter' ? this.choose(func) : undefined;
			body.append(row);
		}
		element(id).replaceChildren(make('thead', '', make('tr', '', ...headers)), body);
		return headers;
	}

	draw() {
		const functions = this.sorted();

		this.fill('functions', this.columns, functions.slice(0, this.limit))
			.forEach((header, index) => {
				const button = make('button', '', this.columns[index].title);
				button.onclick = () => this.sortBy(index);
				header.replaceChildren(button);
				if (index === this.sortColumn)
					header.setAttribute('aria-sort', this.descending
				                                                 ? 'descending'
				                                                 : 'ascending');
			});
		element('more').hidden = functions.length <= this.limit;
		element('more').textContent = `Show more of ${grouped(functions.length)}`;
	}

	/** @param {number} index */
	sortBy(index) {
		this.descending = index === this.sortColumn
		                          ? !this.descending
		                          : this.columns[index].className === 'number';
		this.sortColumn = index;
		this.draw();
		element('functions').querySelectorAll('button')[index].focus();
	}

	/** @param {number} chosen */
	choose(chosen) {
		const {functions} = this.profile;
		const hadFocus = element('functions').contains(document.activeElement);
		const nodes = nodesAround(this.profile, chosen);

		this.chosen = chosen;
		element('chosen').textContent = element('chosen').title =
			displayName(functions[chosen]);
		this.showNeighbours('callers', 'Called by', nodes,
		                    (func, caller) => func === chosen ? caller : -1);
		this.showNeighbours('callees', 'Calls', nodes,
		                    (func, caller) => caller === chosen ? func : -1);
		this.draw();
		if (hadFocus)
			/** @type {?HTMLElement} */ (element('functions').querySelector('.chosen'))
				?.focus();
	}

	/**
	 * @param {string} id @param {string} title @param {Int32Array} nodes
	 * @param {(func: number, caller: number) => number} neighbourOf
	 */
	showNeighbours(id, title, nodes, neighbourOf) {
		const totals = this.tallies.map(tally => tally.totalsBy(neighbourOf, nodes));
		const functions = this.withSamples(totals).sort((a, b) => totals[0][b].share -
		                                                          totals[0][a].share);

		this.fill(id,
		          [...shareColumns('Total', totals, this.event), this.nameColumn(title)],
		          functions);
		element(id).hidden = !functions.length;
	}
}
