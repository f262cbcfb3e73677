"""All that the guarantee rests on: policy, plan, contribution bounding, noise and accounting."""
