"""Methods × settings × seeds: paired, in parallel, and summed up."""
