"""From a request to a plan. The embedded planner, in the order in which a request passes through it:

embedded     drives the stages; `draft` is their learned half, and `answer` gives the status and the doubts
decompose    cuts the request into clauses (words, clauses)
retrieve     ranks skills for each clause (catalogue, matching, over the index)
compose      weighs the skills of all clauses together
bind         fills parameters (slots, mentions, options, results, literals, times, lists, conditions)
judge        scores bound steps and whole plans; `doubts` holds the rules that no score overrules
assemble     writes the calls down as a Plan
"""
