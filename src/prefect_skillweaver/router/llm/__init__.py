"""The planner that uses a language model: select the skills, offer them, bind the answer, and doubt it."""
