"""How engine/models/vsa is made, from the starter model's data and Flickr8k."""
