"""From a request to a plan: decompose, retrieve, compose, bind."""
